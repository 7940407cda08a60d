"""The HTTP side: health, status and metrics. It never shows content."""
