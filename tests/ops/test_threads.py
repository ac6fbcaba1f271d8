"""The pool neither loses nor invents cores, however calls nest or fail."""

import os

import pytest

from point_perception.ops import threads


def test_nested_and_failing_calls_give_their_cores_back():
    def inner(number):
        return sum(threads.parallel_map(lambda item: 12 // (number - item), range(4)))

    assert threads.parallel_map(inner, [4, 5, 6]) == [25, 15, 11]
    with pytest.raises(ZeroDivisionError):
        threads.parallel_map(inner, [4, 3, 2, 5])
    assert threads._pool(os.getpid()).idle == threads.thread_count() - 1
