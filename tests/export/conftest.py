"""Which operators onnxruntime's CUDA provider has kernels for, found without a GPU.

The provider lists its kernels once it is loaded, and loading needs only the names in NVIDIA's libraries. So empty
libraries with those names stand in for them. Nothing is run on them.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import onnxruntime
import pytest

LIST_KERNELS = """
import json
from onnxruntime.capi._pybind_state import get_all_opkernel_def
on_cuda = (one for one in get_all_opkernel_def() if one.provider == "CUDAExecutionProvider" and not one.domain)
print(json.dumps([(one.op_name, one.version_range, one.type_constraints) for one in on_cuda]))
"""


@pytest.fixture(scope="session")
def cuda_kernels(tmp_path_factory):
    folder = Path(onnxruntime.__file__).with_name("capi")
    providers = [path for name in ("cuda", "tensorrt") for path in folder.glob(f"*providers_{name}.so")]
    if not providers or not all(map(shutil.which, ("cc", "nm", "readelf"))):
        pytest.skip("needs onnxruntime-gpu on Linux, and a C compiler")
    wanted = subprocess.check_output(["nm", "--dynamic", "--undefined-only", *providers], text=True)
    names = set(re.findall(r" U ((?:__cu|cu|create|get[A-Z])\w*)", wanted))
    source, stubs = "".join(f"long {name}() {{ return 0; }}\n" for name in names), tmp_path_factory.mktemp("stubs")
    for library in set(
        re.findall(r"\[(lib(?:cu|nv).*)\]", subprocess.check_output(["readelf", "-d", *providers], text=True))
    ):
        command = ["cc", "-shared", "-xc", "-", "-o", stubs / library, f"-Wl,-soname,{library},--default-symver"]
        subprocess.run(command, input=source, text=True, check=True)
    environment = os.environ | {"LD_LIBRARY_PATH": str(stubs)}
    return json.loads(subprocess.check_output([sys.executable, "-c", LIST_KERNELS], env=environment))


def typed_operators(path):
    """Each node's operator, the version that the graph's opset gives it, and its types by their names in the schema."""
    model = onnx.shape_inference.infer_shapes(onnx.load(path, load_external_data=False), strict_mode=True)
    graph, opset = model.graph, next(one.version for one in model.opset_import if not one.domain)
    types = {one.name: one.type.tensor_type.elem_type for one in (*graph.input, *graph.output, *graph.value_info)}
    types |= {one.name: one.data_type for one in graph.initializer}
    for node in graph.node:
        schema = onnx.defs.get_schema(node.op_type, opset)
        pairs = [*zip(schema.inputs, node.input, strict=False), *zip(schema.outputs, node.output, strict=False)]
        named = {formal.type_str: onnx.TensorProto.DataType.Name(types[name]).lower() for formal, name in pairs if name}
        yield node.op_type, schema.since_version, named


@pytest.fixture(scope="session")
def lacking_cuda_kernels(cuda_kernels):
    def has_kernel(operator, version, types):
        return any(
            name == operator
            and first <= version <= last
            and all(f"tensor({kind})" in allowed[role] for role, kind in types.items() if role in allowed)
            for name, (first, last), allowed in cuda_kernels
        )

    return lambda folder: sorted(
        {
            f"{path.name}: {node}"
            for path in folder.glob("*.onnx")
            for node in typed_operators(path)
            if not has_kernel(*node)
        }
    )
