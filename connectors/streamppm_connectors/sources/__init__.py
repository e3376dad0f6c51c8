"""From files, URLs, frames and matrices to parts."""
