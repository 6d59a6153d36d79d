"""A camera on loopback: just enough RTSP to send H.264 over its own connection, to one that knows the password."""

import base64
import contextlib
import re
import socket
import struct
import threading

CREDENTIALS = "admin:hunter2"
DESCRIPTION = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"
)
FRAME_TICKS = 90000 // 25


class Camera:
    """Sends `video`, raw H.264 with a slice a frame, to one client. It then ends the stream if `hang_up`, or stalls."""

    def __init__(self, video, port=0, hang_up=True):
        self.units = [unit.rstrip(b"\0") for unit in video.split(b"\0\0\1")[1:]]
        self.hang_up = hang_up
        self.listener = socket.create_server(("127.0.0.1", port))
        self.listener.settimeout(120)
        self.port = self.listener.getsockname()[1]
        self.url = f"rtsp://{CREDENTIALS}@127.0.0.1:{self.port}/live"
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def wait_until_the_client_has_left(self):
        self.thread.join(120)
        assert not self.thread.is_alive()

    def serve(self):
        with self.listener:
            client, _ = self.listener.accept()
        with client, client.makefile("rb") as requests, contextlib.suppress(ConnectionError):
            request = ""
            for line in requests:
                request += line.decode()
                if line != b"\r\n":
                    continue
                client.sendall(self.answer(request).encode())
                if request.startswith("PLAY"):
                    self.play(client)
                    requests.read()
                request = ""

    def answer(self, request):
        status, headers, body = "200 OK", "Session: 1\r\n", ""
        if base64.b64encode(CREDENTIALS.encode()).decode() not in request:
            status, headers = "401 Unauthorized", 'WWW-Authenticate: Basic realm="camera"\r\n'
        elif request.startswith("DESCRIBE"):
            headers, body = "Content-Type: application/sdp\r\n", DESCRIPTION
        elif request.startswith("SETUP"):
            headers += "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
        sequence = re.search(r"CSeq: \d+", request)[0]
        return f"RTSP/1.0 {status}\r\n{sequence}\r\n{headers}Content-Length: {len(body)}\r\n\r\n{body}"

    def play(self, client):
        frame = 0
        for number, unit in enumerate(self.units):
            ends_frame = unit[0] & 31 in (1, 5)
            packet = struct.pack(">BBHII", 0x80, 96 | ends_frame << 7, number, frame * FRAME_TICKS, 1) + unit
            client.sendall(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
            frame += ends_frame
        if self.hang_up:
            client.shutdown(socket.SHUT_WR)
