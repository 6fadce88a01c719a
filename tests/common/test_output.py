import os
import stat
import sys

import pytest

from prompt_opt.common.output import check_output, csv_text, write_atomically

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links and pipes")


def test_a_link_and_a_mode_survive(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    write_atomically(link, "new")
    assert link.is_symlink()
    assert target.read_text() == "new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_atomically(pipe, "through")
    assert os.read(reader, 99) == b"through"
    assert pipe.is_fifo()
    os.close(reader)


def test_an_error_names_the_file(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="Cannot write .*file/out.csv"):
        check_output(tmp_path / "file" / "out.csv")
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    with pytest.raises(OSError, match="Cannot write .*out.csv"):
        write_atomically(tmp_path / "out.csv", "text")


def test_only_a_negative_number_goes_unguarded():
    assert csv_text([["=7", "+1", "@2", "-1", -1.5]]) == "'=7,'+1,'@2,-1,-1.5\n"
