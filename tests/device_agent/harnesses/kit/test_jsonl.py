from device_agent.harnesses.kit import jsonl


def test_a_tail_gives_each_added_line_once_and_only_when_it_is_whole(tmp_path):
    log = tmp_path / "log"
    early = jsonl.Tail(log)
    assert early.lines() == []
    log.write_bytes(b"old\n")
    tail = jsonl.Tail(log)
    log.write_bytes(b"old\none\ntw")
    assert list(filter(None, tail.lines())) == [b"one"]
    log.write_bytes(b"old\none\ntwo\n")
    assert list(filter(None, tail.lines())) == [b"two"]
    assert list(filter(None, early.lines())) == [b"old", b"one", b"two"]
