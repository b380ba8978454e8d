import pytest
import torch
from harness import assert_close, relative_error


@pytest.mark.parametrize("fault", [0.5, torch.nan])
def test_one_wrong_element_among_many_is_found(fault):
    expected = torch.randn(1000, 1000)
    got = expected.half().float()
    assert_close(got, expected, 1e-3)
    got[7, 9] += fault
    assert not relative_error(got, expected) > 1e-3
    with pytest.raises(AssertionError, match=r"1 wrong elements: at \(7, 9\)"):
        assert_close(got, expected, 1e-3)
