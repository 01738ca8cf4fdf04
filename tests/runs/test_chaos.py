from benchmarks.chaos import is_clean, run_chaos


def test_a_short_chaos_run_ends_whole(tmp_path):
    figures = run_chaos(tmp_path.resolve(), records=5000, kills=10, seed=1)
    assert is_clean(figures), figures
    assert sum(figures["kills"].values()) >= 5
    assert figures["done again"] > 0
