import asyncio

import numpy as np

from dela_tf import InputError
from dela_tf.server.batching import Batcher
from dela_tf.server.models import Model, Signature
from dela_tf.server.protocol import Query


def test_requests_share_a_batch_and_each_gets_its_own_answer_or_error():
    batches = []

    def run(inputs):
        batches.append(len(counts := inputs["count"]))
        if (counts < 0).any():
            raise InputError("A count is negative.")
        predicted = np.arange(3) < counts[:, None]
        names = np.where(predicted, b"tag", b"").astype(object)
        return {"predicted": predicted, "labels": names[:, : max(1, counts.max())]}

    async def ask(*requests):
        batcher, model = Batcher(1), Model(1, {"tags": Signature({}, {}, run)}, {})
        queries = (Query("tags", {"count": np.array(own)}, True) for own in requests)
        calls = (batcher.scored(model, q, np.ones(len(q.inputs["count"]), int)) for q in queries)
        return await asyncio.gather(*calls, return_exceptions=True)

    answers = asyncio.run(ask([0], [3, 1], [2]))
    assert batches == [4]
    expected = [[[b""]], [[b"tag"] * 3, [b"tag", b"", b""]], [[b"tag"] * 2]]
    assert [answer["labels"].tolist() for answer in answers] == expected
    good, bad = asyncio.run(ask([1], [-1]))
    assert good["labels"].tolist() == [[b"tag"]] and isinstance(bad, InputError)


def test_every_request_of_a_crowd_is_answered_whenever_it_arrives():
    model = Model(1, {"echo": Signature({}, {}, lambda inputs: {"scores": inputs["x"]})}, {})

    async def client(batcher, first):
        found = []
        for number in range(first, first + 50):
            query = Query("echo", {"x": np.array([number])}, True)
            found += (await batcher.scored(model, query, np.array([200])))["scores"].tolist()
        return found

    async def crowd():
        batcher = Batcher(3)
        clients = (client(batcher, first) for first in range(0, 1000, 50))
        return await asyncio.wait_for(asyncio.gather(*clients), 60)

    assert np.ravel(asyncio.run(crowd())).tolist() == list(range(1000))
