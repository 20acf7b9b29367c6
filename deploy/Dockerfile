# NOT BUILT: this file has never been run through a Docker engine. See docs/deployment.md.
#
#   docker build -f deploy/Dockerfile -t antiphon .
#   docker run -p 8000:8000 -e ANTIPHON_API_KEY -v antiphon:/data --stop-timeout 40 antiphon

FROM python:3.12-slim AS build
# Set to "[otel,sip,webrtc,ray]" for a Ray node.
ARG EXTRAS="[otel,sip,webrtc]"
# PyPI's torch brings gigabytes of CUDA. It is used only if this index cannot be reached.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN python -m venv /opt/antiphon
COPY constraints.txt /source/
RUN /opt/antiphon/bin/pip install --no-cache-dir -c /source/constraints.txt --no-deps \
    --retries 0 --timeout 10 --index-url "${TORCH_INDEX}" torch || true
COPY . /source
RUN /opt/antiphon/bin/pip install --no-cache-dir -c /source/constraints.txt "/source${EXTRAS}"

FROM python:3.12-slim
RUN useradd --uid 1000 --create-home --home-dir /data antiphon
COPY --from=build /opt/antiphon /opt/antiphon
COPY deploy/healthcheck.py /opt/
USER antiphon
WORKDIR /data
# Models are downloaded and converted at the first start, into the home folder.
VOLUME /data
# On this address the server refuses to start without ANTIPHON_API_KEY.
ENV PATH=/opt/antiphon/bin:$PATH ANTIPHON_HOST=0.0.0.0 ANTIPHON_PORT=8000 ANTIPHON_LOG_FORMAT=json
EXPOSE 8000
HEALTHCHECK --start-period=10m --interval=15s CMD ["python", "/opt/healthcheck.py"]
CMD ["antiphon", "serve"]
