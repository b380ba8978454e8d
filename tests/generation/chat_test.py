"""`ingot chat`, against transformers' greedy text."""

import fcntl
import os
import pty
import signal
import subprocess
import termios
import time

from harness import TOOL, ingot
from text_model import said, users_environment

SYSTEM = "Be brief."


def chat(bundle, text, *flags, status=0):
    return ingot("chat", bundle, *flags, input=text, status=status, env=users_environment(), encoding="utf-8")


def unread_bytes(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), "little")


def conversation(model, messages, questions, count):
    """Each greedy answer on a line."""
    for question in questions:
        messages = [*messages, said("user", question)]
        messages.append(said("assistant", model.greedy(messages, count)))
        yield messages[-1]["content"] + "\n"


def test_turns_give_the_greedy_text_of_transformers(text_model):
    questions = ["Repeat: αβγ 🙂", "And again?"]
    typed = "\ufeff" + "\r\n\r\n".join(questions)
    done = chat(text_model.path, typed, "--system", SYSTEM, "--max-new-tokens", 12)
    assert done.stdout == "".join(conversation(text_model, [said("system", SYSTEM)], questions, 12))
    assert done.stderr == ""


def test_a_model_with_no_template_continues_the_text_with_its_own_sampling(llama, tiny, tmp_path):
    bundle = tiny.copy(tmp_path, ["chat_template.jinja"], do_sample=True, temperature=2.0, top_k=3, top_p=0.99)
    text = "Two lines,\nas one"
    request = {"tokens": tiny.prompt(text), "max_new_tokens": 30, "stop_tokens": [2]}
    (tokens,) = llama.tokens([request | {"temperature": 2.0, "top_k": 30, "top_p": 0.99, "seed": 3}])
    expected = tiny.tokenizer.decode(tokens, skip_special_tokens=True)
    letters = set(expected) - set("".join(tiny.tokenizer.decode([token]) for token in tokens))
    assert letters, "no character is split between two tokens"
    done = chat(bundle, text + "\n", "--one-message", "--max-new-tokens", 30, "--top-k", 30, "--seed", 3)
    assert done.stdout == expected + "\n" and "no chat template" in done.stderr
    assert "--system needs a chat template" in chat(bundle, "", "--system", SYSTEM, status=1).stderr


def test_a_long_conversation_forgets_its_oldest_turns_and_keeps_the_system_prompt(tiny):
    opening, questions = [said("system", SYSTEM)], ["first " * 5, "second " * 2, "x" * 200, "y" * 57]
    done = chat(
        tiny.path, "\n".join(questions), "--system", SYSTEM, "--max-new-tokens", 6, "--cache-tokens", 80, status=1
    )
    answers = [
        tiny.greedy([*opening, said("user", question)], count)
        for question, count in [(questions[0], 6), (questions[1], 6), (questions[3], 3)]
    ]
    assert done.stdout == "{}\n{}\n\n{}\n".format(*answers)
    assert done.stderr.count("forgot the oldest 2 messages") == 2
    assert "does not fit the context of 80" in done.stderr and "cut short" in done.stderr


def test_ctrl_c_stops_an_answer_at_a_terminal_and_the_conversation_goes_on(tiny):
    (keyboard, terminal), (screen, stdout) = pty.openpty(), os.pipe()
    # The pipe has room for the prompt and one token, so the answer cannot end before the signal comes.
    start = b"> " + tiny.greedy([said("user", "Why?")], 1).encode()
    size = fcntl.fcntl(stdout, fcntl.F_SETPIPE_SZ, 1)
    filler = os.write(stdout, b" " * (size - len(start)))
    # A shell's background job would hand down that it ignores the signal.
    command = ["env", "--default-signal=INT", TOOL, "chat", tiny.path, "--max-new-tokens", "90"]
    with (
        subprocess.Popen(command, stdin=terminal, stdout=stdout, env=users_environment()) as process,
        open(screen, "rb") as shown,
    ):
        try:
            os.close(stdout)
            os.write(keyboard, b"Why?\n")
            while unread_bytes(screen) < size and process.poll() is None:
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            answer = shown.readline()[filler:]
            assert answer.startswith(start) and len(answer) < 20
            os.write(keyboard, b"Go on\n\x04")
            second = shown.read()
            assert second.startswith(b"> ") and len(second) > len(b"> \n> \n") and process.wait(60) == 0
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)


def test_it_fails_clearly(tiny, tmp_path):
    assert "has no tokenizer" in chat(tiny.copy(tmp_path, ["tokenizer*"]), "Hi", status=1).stderr
    assert chat(tiny.path, "Hi", "--top-p", 2, status=1).stderr == "ingot: error: top_p must be from 0 to 1\n"
