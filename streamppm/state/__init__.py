"""Statistics on disk, which stay exact as rows arrive. docs/state.md has the format."""
