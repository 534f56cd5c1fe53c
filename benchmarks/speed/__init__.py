"""`make bench`: imgforge against a plain Dockerfile, buildx and `docker push`."""
