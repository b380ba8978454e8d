"""Sends a served `out = 2 * x` requests in each kind of memory. Usage: gpu_memory_scenarios.py FOLDER SCENARIO."""

import ctypes as c
import sys
from pathlib import Path

import numpy as np
from stand_in_server import GPU, HOST, Driver, Request, Server

PAD = 7


class Client:
    def __init__(self, folder):
        self.driver, self.kept, self.seen, self.while_running = Driver(), [], [], lambda: None
        self.is_stand_in = hasattr(self.driver.library, "stand_in_play_kernels")
        if self.is_stand_in:
            self.player = c.CFUNCTYPE(None, c.POINTER(c.c_void_p))(self.play_kernel)
            self.driver.library.stand_in_play_kernels(self.player)
        self.server = Server(folder, {"max_batch_size": 8, "parameters": {"pad.x": {"string_value": str(PAD)}}})

    def play_kernel(self, arguments):
        floats = c.c_float * c.c_int.from_address(arguments[0]).value
        x, out = (np.ctypeslib.as_array(floats.from_address(arguments[i])) for i in (2, 3))
        self.seen.append(x.copy())
        self.while_running()
        out[:] = 2 * x

    def place(self, array, memory, offset=0):
        if memory == HOST:
            self.kept.append(array.copy())
            return self.kept[-1].ctypes.data
        address = self.driver.allocate(array.nbytes + offset) + offset
        self.driver.copy("HtoD", address, array.ctypes.data, array.nbytes)
        return address

    def request(self, shape, inputs, output, offset=0):
        """`inputs` has the type of memory for each piece of the input."""
        x = np.random.default_rng(len(self.server.objects) + len(self.kept)).random(shape, np.float32)
        parts = zip(np.array_split(x.ravel(), len(inputs)), inputs, strict=True)
        pieces = [(self.place(part, memory, offset), part.nbytes, memory) for part, memory in parts]
        room = self.driver.allocate(x.nbytes + offset) + offset if output == GPU else self.place(0 * x, HOST)
        return Request(x, pieces, (room, output))

    def check(self, *requests):
        for request in requests:
            assert request.released.wait(60) and request.error is None, request.error
            out, (address, memory) = np.empty(request.shape, np.float32), request.room
            if memory == GPU:
                self.driver.copy("DtoH", out.ctypes.data, address, out.nbytes)
            else:
                c.memmove(out.ctypes.data, address, out.nbytes)
            np.testing.assert_array_equal(out, 2 * request.x, strict=True)

    def send(self, *requests):
        self.server.execute(*requests)
        self.check(*requests)


def alone_on_the_gpu(client):
    client.send(client.request((2, 5, 4), [GPU], GPU))


def joined_on_the_gpu(client):
    client.send(client.request((2, 5, 4), [GPU], GPU), client.request((1, 5, 4), [GPU], GPU))
    assert client.server.batches == [3]


def joined_on_the_host(client):
    client.send(*(client.request((1, 5, 4), [HOST], HOST) for _ in range(4)))
    assert client.server.batches == [4]


def unusual_places(client):
    client.send(client.request((2, 5, 4), [GPU], GPU, offset=2))
    client.send(client.request((2, 5, 4), [GPU, HOST, GPU], HOST))
    one_region = client.request((2, 5, 4), [GPU], GPU)
    one_region.room = (one_region.pieces[0][0], GPU)
    client.send(one_region)


def different_lengths(client):
    kinds = [((2, 3, 4), [GPU], HOST), ((1, 5, 2), [HOST, GPU, HOST], GPU), ((3, 1, 4), [HOST], HOST)]
    requests = [client.request(*kind) for kind in kinds]
    client.send(*requests)
    assert client.server.batches == [6]
    if client.is_stand_in:
        padded = [
            np.pad(r.x, [(0, 0), (0, 5 - r.x.shape[1]), (0, 4 - r.x.shape[2])], constant_values=PAD) for r in requests
        ]
        np.testing.assert_array_equal(client.seen[0], np.concatenate(padded).ravel())
    too_long, good = client.request((1, 99, 4), [GPU], GPU), client.request((1, 2, 4), [GPU], GPU)
    client.server.execute(too_long, good)
    client.check(good)
    assert "has size 99 on axis 1" in too_long.error


def overlapping(client):
    """On the stand-in, each run lasts until the backend has begun on the next request."""
    requests = [client.request((1, 5, 4), [HOST], HOST) for _ in range(2)]
    waits = []
    client.while_running = lambda: waits.append(requests[1].was_read.wait(20))
    many = [client.request((1 + i % 4, 1 + i % 16, 4), [i % 2 * GPU], i // 2 % 2 * GPU) for i in range(64)]
    for request in requests + many:
        client.server.execute(request)
    client.check(*requests, *many)
    assert all(waits)


if __name__ == "__main__":
    client = Client(Path(sys.argv[1]))
    globals()[sys.argv[2]](client)
    client.server.close()
    client.driver.close()
