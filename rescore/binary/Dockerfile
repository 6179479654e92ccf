# The GPU build of the standalone rescorer. From the repository's root:
#   docker build --file rescore/binary/Dockerfile --tag lmadapt-rescore .
#   docker run --gpus all --volume "$PWD:/data" lmadapt-rescore nbest exported test/nbest --device cuda --out rescored
ARG CUDA=nvidia/cuda:13.0.0-cudnn-runtime-ubuntu24.04

FROM ${CUDA} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends binutils libpython3.12 make python3-venv
COPY . /source
RUN make --directory /source binary DEVICE=gpu EXTRAS=dev VENV=/venv

FROM ${CUDA}
COPY --from=build /source/dist/lmadapt-rescore-gpu /opt/lmadapt-rescore
WORKDIR /data
ENTRYPOINT ["/opt/lmadapt-rescore/lmadapt-rescore"]
