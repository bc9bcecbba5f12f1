"""Files to and from plain buffers."""
