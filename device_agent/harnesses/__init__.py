"""One adapter for each kind of chat, behind the protocols in `base`. Adapters hold no rules."""
