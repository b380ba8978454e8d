"""The server's side of Triton's backend API. Unlike the real server, it offers GPU memory on the stand-in driver."""

import ctypes as c
import json
import subprocess
import threading
from dataclasses import dataclass, field

import numpy as np

HOST, GPU, FP32, ON_GPU = 0, 2, 11, 2


class Driver:
    def __init__(self):
        self.library = c.CDLL("libcuda.so.1")
        self.allocated = []
        context = c.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", c.addressof(context), 0)
        self.call("cuCtxPushCurrent_v2", context.value)

    def call(self, name, *words):
        assert getattr(self.library, name)(*map(c.c_void_p, words)) == 0, name

    def allocate(self, size):
        address = c.c_void_p()
        self.call("cuMemAlloc_v2", c.addressof(address), size)
        self.allocated.append(address.value)
        return address.value

    def copy(self, direction, to, source, size):
        self.call(f"cuMemcpy{direction}Async_v2", to, source, size, 0)
        self.call("cuStreamSynchronize", 0)

    def close(self):
        for address in self.allocated:
            self.call("cuMemFree_v2", address)
        self.call("cuCtxPopCurrent_v2", 0)
        self.call("cuDevicePrimaryCtxRelease_v2", 0)


@dataclass
class Request:
    """For a model from f32 `x` to f32 `out`. A piece is an address, a size and a type of memory."""

    x: np.ndarray
    pieces: list
    room: tuple  # For the output: an address and a type of memory.
    shape: tuple = ()
    error: str | None = None
    was_read: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)


def put(address, value, kind=c.c_uint64):
    kind.from_address(address).value = value


class Server:
    """One instance on GPU 0. Each call of the API is a method, whose handles are positions in `objects`."""

    def __init__(self, folder, config):
        self.objects, self.states, self.batches = [None], {}, []
        self.folder, self.config = c.create_string_buffer(bytes(folder)), json.dumps(config).encode()
        self.output_name = c.create_string_buffer(b"out")
        self.export_calls(folder)
        self.backend = c.CDLL(folder / "libtriton_ingot.so")
        self.model, self.instance = self.handle("model"), self.handle("instance")
        self.call("ModelInitialize", self.model)
        self.call("ModelInstanceInitialize", self.instance)

    def export_calls(self, folder):
        """Makes a library with each symbol that the backend lacks, as a jump to the method of that name."""
        lacking = subprocess.check_output(["nm", "-Du", folder / "libtriton_ingot.so"], text=True).split()
        names = [name for name in lacking if name.startswith("TRITON")]
        jumps = "".join(f".globl {n}\n{n}: jmp *.L{n}(%rip)\n" for n in names)
        slots = "".join(f".globl {n}_slot\n{n}_slot:\n.L{n}: .quad 0\n" for n in names)
        command = ["g++", "-shared", "-xassembler", "-", "-Wl,-z,noexecstack", "-o", folder / "jumps.so"]
        subprocess.run(command, input=f"{jumps}.data\n{slots}", text=True, check=True)
        library, self.callbacks = c.CDLL(folder / "jumps.so", c.RTLD_GLOBAL), []
        for name in names:
            if method := getattr(self, name.partition("_")[2], None):
                kind = c.CFUNCTYPE(c.c_void_p, *[c.c_uint64] * (method.__code__.co_argcount - 1))
                self.callbacks.append(kind(method))
                c.c_void_p.in_dll(library, f"{name}_slot").value = c.cast(self.callbacks[-1], c.c_void_p).value

    def handle(self, value):
        self.objects.append(value)
        return next(i for i, other in enumerate(self.objects) if other is value)

    def call(self, name, *words):
        function = getattr(self.backend, f"TRITONBACKEND_{name}")
        function.restype = c.c_uint64
        assert (error := self.objects[function(*map(c.c_void_p, words))]) is None, error

    def execute(self, *requests):
        handles = (c.c_uint64 * len(requests))(*map(self.handle, requests))
        self.call("ModelInstanceExecute", self.instance, c.addressof(handles), len(requests))

    def close(self):
        self.call("ModelInstanceFinalize", self.instance)
        self.call("ModelFinalize", self.model)

    def ErrorNew(self, code, text):
        return self.handle(c.string_at(text).decode())

    def ErrorDelete(self, error):
        self.objects[error] = "deleted"

    def ModelRepository(self, model, kind, folder):
        put(folder, c.addressof(self.folder))

    def ModelVersion(self, model, version):
        put(version, 1)

    def ModelConfig(self, model, version, message):
        put(message, self.handle(c.create_string_buffer(self.config)))

    def MessageSerializeToJson(self, message, text, size):
        put(text, c.addressof(self.objects[message]))
        put(size, len(self.config))

    def ModelSetState(self, owner, state):
        self.states[owner] = state

    def ModelState(self, owner, state):
        put(state, self.states[owner])

    ModelInstanceSetState, ModelInstanceState = ModelSetState, ModelState

    def ModelInstanceModel(self, instance, model):
        put(model, self.model)

    def ModelInstanceKind(self, instance, kind):
        put(kind, ON_GPU, c.c_int)

    def ModelInstanceDeviceId(self, instance, device):
        put(device, 0, c.c_int)

    def ModelInstanceReportBatchStatistics(self, instance, rows):
        self.batches.append(rows)

    def ignore(self):
        return None

    MessageDelete = ModelInstanceReportStatistics = ignore

    def RequestInput(self, request, name, found):
        put(found, request)

    def InputProperties(self, request, name, kind, shape, rank, size, count):
        own = self.objects[request]
        put(kind, FP32, c.c_int)
        put(shape, c.addressof(self.objects[self.handle(own.x.ctypes.shape)]))
        put(rank, own.x.ndim, c.c_int)
        put(size, own.x.nbytes)
        put(count, len(own.pieces), c.c_int)

    def InputBuffer(self, request, index, address, size, memory):
        own = self.objects[request]
        piece = own.pieces[index & 0xFFFFFFFF]
        put(address, piece[0])
        put(size, piece[1])
        put(memory, piece[2], c.c_int)
        own.was_read.set()

    def RequestOutputCount(self, request, count):
        put(count, 1, c.c_int)

    def RequestOutputName(self, request, index, name):
        put(name, c.addressof(self.output_name))

    def ResponseNew(self, response, request):
        put(response, request)

    def ResponseOutput(self, request, output, name, kind, shape, rank):
        self.objects[request].shape = tuple((c.c_int64 * (rank & 0xFFFFFFFF)).from_address(shape))
        put(output, request)

    def OutputBuffer(self, request, address, size, memory):
        room = self.objects[request].room
        put(address, room[0])
        put(memory, room[1], c.c_int)

    def ResponseSend(self, request, flags, error):
        self.objects[request].error = self.objects[error]

    def RequestRelease(self, request):
        self.objects[request].released.set()
