"""Work that is paid for: done once, retried where that helps, and cached."""
