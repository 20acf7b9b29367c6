# NOT BUILT: this file has never been run through a Docker engine. See docs/deployment.md.
#
#   docker build -f deploy/Dockerfile -t antiphon .
#   docker run -p 8000:8000 -e ANTIPHON_API_KEY -v antiphon:/data --stop-timeout 40 antiphon

FROM python:3.12-slim AS build
# Set to "[ray]" for a Ray node.
ARG EXTRAS=""
RUN python -m venv /opt/antiphon
COPY . /source
RUN /opt/antiphon/bin/pip install --no-cache-dir -c /source/constraints.txt "/source${EXTRAS}"

FROM python:3.12-slim
RUN useradd --uid 1000 --create-home --home-dir /data antiphon
COPY --from=build /opt/antiphon /opt/antiphon
USER antiphon
WORKDIR /data
# Models are downloaded and converted at the first start, into the home folder.
VOLUME /data
# On this address the server refuses to start without ANTIPHON_API_KEY.
ENV PATH=/opt/antiphon/bin:$PATH ANTIPHON_HOST=0.0.0.0 ANTIPHON_PORT=8000 ANTIPHON_LOG_FORMAT=json
EXPOSE 8000
HEALTHCHECK --start-period=10m --interval=15s CMD ["python", "-c", \
    "import os, urllib.request as r; r.urlopen(f'http://127.0.0.1:{os.environ[\"ANTIPHON_PORT\"]}/health')"]
CMD ["antiphon", "serve"]
