"""From a spec and its lock to a Dockerfile and a build context."""
