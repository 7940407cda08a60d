"""The person's local web page: a thin surface over the local API."""
