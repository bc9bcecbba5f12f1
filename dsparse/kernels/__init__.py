"""Buffers in, buffers out. Nothing here checks a user's arguments: `dsparse.local` does."""
