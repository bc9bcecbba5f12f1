# From the root of the repository: docker build -f deploy/Dockerfile -t dsparse .
# The wheels bring CUDA's libraries, and NVIDIA's container runtime brings the driver.
FROM python:3.14-slim

# cuda12 for an older driver; only io for CPU workers.
ARG EXTRAS=cuda13,io
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

COPY pyproject.toml README.md /src/
COPY dsparse /src/dsparse
RUN pip install --no-cache-dir "/src[${EXTRAS}]" && useradd --create-home --uid 1000 dsparse

USER 1000
WORKDIR /home/dsparse
COPY deploy/job.py .
CMD ["dsparse", "doctor"]
