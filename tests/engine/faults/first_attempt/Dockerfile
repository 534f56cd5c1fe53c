# A first attempt at a training image, as one would write it by hand. It builds, and it is broken.
# BASE is Debian 12 with torch 2.3.0 from PyPI and, on top of that, nvidia-cublas-cu12 12.3.4.1.
ARG BASE
FROM $BASE

COPY certificates.pem resolved.txt /opt/build/
ARG PIP_CERT=/opt/build/certificates.pem
ARG PIP_CONFIG_FILE=/dev/null
ARG PIP_BREAK_SYSTEM_PACKAGES=1
ARG PIP_NO_CACHE_DIR=1

# These two build from source, in isolation: there is no torch, so mmcv leaves out its ops.
RUN echo 'setuptools==69.5.1' > /opt/build/tools.txt \
    && PIP_CONSTRAINT=/opt/build/tools.txt \
       python3 -m pip install --use-pep517 --no-deps deepspeed==0.13.4 mmcv==2.1.0

RUN PIP_CONSTRAINT=/opt/build/resolved.txt python3 -m pip install \
      torch==2.3.0 'nvidia-cublas-cu12==12.1.3.1; platform_machine == "x86_64"' \
      deepspeed==0.13.4 accelerate==0.27.2 mmcv==2.1.0 mmengine==0.10.3 mmdet==3.3.0 \
      transformers diffusers peft numpy setuptools \
    && python3 -m pip check
