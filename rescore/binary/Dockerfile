# The GPU build of the standalone rescorer. From the repository's root:
#   docker build --file rescore/binary/Dockerfile --tag lmadapt-rescore .
#   docker run --gpus all --volume "$PWD:/data" lmadapt-rescore nbest exported test/nbest --device cuda --out rescored

# The binary needs a C library as new as its builder's, so this is older than the final image.
FROM python:3.14-bookworm AS build
COPY . /source
RUN make --directory /source binary DEVICE=gpu EXTRAS=dev VENV=/venv

FROM nvidia/cuda:13.0.0-cudnn-runtime-ubuntu24.04
COPY --from=build /source/dist/lmadapt-rescore-gpu /opt/lmadapt-rescore
WORKDIR /data
ENTRYPOINT ["/opt/lmadapt-rescore/lmadapt-rescore"]
