"""Troupe on Ray Serve. `build_app` is the whole public interface; the modules are internal."""

from troupe_ray.app import build_app

__all__ = ["build_app"]
