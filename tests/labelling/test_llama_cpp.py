"""A real llama.cpp server. Its model is tiny and random, so only the protocol is on trial."""

import json
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import dela_tf
from tests.samples import CUES

WIDTH, HEADS = 32, 2


def write_model(path):
    """A Llama of one layer that reads and writes single bytes."""
    import gguf

    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokens += (chat := ["<|im_start|>", "<|im_end|>"])
    writer, random = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_add_space_prefix(False)
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    kinds = gguf.TokenType
    special = [kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL]
    writer.add_token_types([*special, *[kinds.BYTE] * 256, *[kinds.CONTROL] * len(chat)])
    for name in ("token_embd", "output"):
        writer.add_tensor(f"{name}.weight", random.standard_normal((len(tokens), WIDTH), "f"))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", random.standard_normal((WIDTH, WIDTH), "f"))
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, "f"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture
def llama(tmp_path):
    program = shutil.which("llama-server") or shutil.which(
        "llama-server", path=Path(sys.prefix, "llama/bin")
    )
    if program is None:
        pytest.skip("llama.cpp is not installed")
    write_model(model := tmp_path / "tiny.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "-m", model, "--host", "127.0.0.1", "--port", str(port), "--offline"]
    command += ["--chat-template", "chatml", "--api-key", "right-key", "--threads", "1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.1)
            assert server.poll() is None, "the server did not start"
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.mark.slow
def test_it_labels_rows_that_then_train_a_model(dela, job, llama, monkeypatch, tmp_path):
    command = (*job.command, "--endpoint", llama, "--teacher", "tiny", "--json")
    monkeypatch.setenv("OPENAI_API_KEY", "wrong-key")
    assert "refused the key" in dela(*command).err
    monkeypatch.setenv("OPENAI_API_KEY", "right-key")
    done = json.loads(dela(*command).out)
    assert (done["by_teacher"], done["faults"]) == (60, {}) and done["tokens"] > 60 * 500
    assert set(dela_tf.read(job.out).label_names) <= set(CUES)
    trained = dela("train", job.out, "--label-descriptions", job.tags, "--out", tmp_path / "run")
    assert trained.code == 0 and "agreement with the teacher" in trained.out
