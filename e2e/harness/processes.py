"""Running a command, and finding what one left running."""

import subprocess


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def in_session(session_id):
    """The command lines of the live processes of a session that a test started."""
    command = ["ps", "-ww", "-o", "stat=,args=", "-s", str(session_id)]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    return [line.split(None, 1)[1] for line in lines if not line.startswith("Z")]
