"""Builds for systems other than this one, from Debian on x86-64. All of it lives in build/cross."""
