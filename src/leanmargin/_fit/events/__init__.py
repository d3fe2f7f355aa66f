"""From takes to a stream classifier and its last stage, which answers once for each event."""
