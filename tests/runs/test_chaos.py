from tests.support.chaos import EARNED, is_clean, run_chaos


def test_a_short_chaos_run_ends_whole(tmp_path):
    figures = run_chaos(tmp_path.resolve(), records=2000, kills=6, bad=7, seed=1, timeout_s=240)
    assert is_clean(figures), figures
    assert figures["error rows"] == len(EARNED)
    assert sum(figures["kills"].values()) >= 3
