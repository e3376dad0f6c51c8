"""Statistics on disk, which stay exact as rows arrive. docs/formats.md has the format."""
