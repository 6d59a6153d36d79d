# Planish on x86-64, from the wheel of `./dev release`: docker build -t planish -f docker/Dockerfile dist
FROM ubuntu:24.04

# The wheel's extras. cuda12 suits driver 525 and later.
ARG EXTRAS=cuda12

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ffmpeg graphviz python3-venv \
 && rm -rf /var/lib/apt/lists/*

COPY planish-*-abi3-*_x86_64.whl /tmp/
RUN python3 -m venv /opt/planish \
 && /opt/planish/bin/pip install --no-cache-dir "$(echo /tmp/planish-*.whl)[$EXTRAS]" \
 && ln -s /opt/planish/lib/python3*/site-packages/planish/bin/planish /opt/planish/bin/trtexec \
 && ln -s trtexec /opt/planish/bin/onnx2trt

ENV PATH=/opt/planish/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
CMD ["planish", "doctor"]
