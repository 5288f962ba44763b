"""Finding, loading, calling and saving models."""
