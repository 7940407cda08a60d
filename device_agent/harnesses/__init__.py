"""One adapter for each kind of chat, behind the contract in `base`. Adapters hold no rules."""
