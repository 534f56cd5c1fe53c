# make image [TAG=starter] [REGISTRY=host/repo]
export TAG REGISTRY

.PHONY: image
image:
	imgforge build $${TAG:+"$$TAG"} $${REGISTRY:+--push --repository "$$REGISTRY"}
