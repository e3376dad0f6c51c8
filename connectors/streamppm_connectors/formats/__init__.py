"""From a file's bytes to Arrow batches."""
