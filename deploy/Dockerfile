# One image for the broker, the worker and the device agent. Build it from the project's root.
FROM python:3.15-slim AS build
WORKDIR /source
COPY pyproject.toml README.md deploy/constraints.txt ./
COPY broker broker
COPY device_agent device_agent
RUN python -m venv /opt/peerhail \
    && /opt/peerhail/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && chmod -R a+rX /opt/peerhail

FROM python:3.15-slim
RUN useradd --uid 10001 --user-group --create-home peerhail
COPY --from=build /opt/peerhail /opt/peerhail
ENV PATH=/opt/peerhail/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /home/peerhail
CMD ["peerhail-broker", "--help"]
