from hf_seq.data import text_files


def test_only_lf_and_crlf_end_a_line_wherever_a_read_ends(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes("\ufeffa\u2028b\rc\r\nd\n".encode())
    for size in (1, 2, 100):
        monkeypatch.setattr(text_files, "CHUNK_BYTES", size)
        assert list(text_files.read_lines(tmp_path / "a", "utf-8")) == [(1, "a\u2028b\rc"), (2, "d")]
