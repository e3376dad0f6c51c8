"""Where rows come from: files, URLs and frames, read as batches of (user, item, value, time)."""
