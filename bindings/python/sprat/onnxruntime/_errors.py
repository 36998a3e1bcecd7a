"""ONNX Runtime's exceptions. Each is also a `sprat.Error`, with its message and code."""

from sprat._types import Error


class Fail(Error): ...


class InvalidArgument(Error): ...


class NoSuchFile(Error): ...


class InvalidProtobuf(Error): ...


class InvalidGraph(Error): ...


class NotImplemented(Error): ...


class RuntimeException(Error): ...


class EPFail(Error): ...


_BY_CODE: dict[str, type[Error]] = {
    "not_found": NoSuchFile,
    "unknown_format": InvalidProtobuf,
    "invalid_model": InvalidGraph,
    "unsupported": NotImplemented,
    "invalid_input": InvalidArgument,
    "invalid_option": InvalidArgument,
    "out_of_memory": RuntimeException,
}


def failure(message: str, code: str) -> Error:
    return _BY_CODE.get(code, Fail)(message, code)
