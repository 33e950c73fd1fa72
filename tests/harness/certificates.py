"""Certificates for 127.0.0.1, made with certtool."""

import subprocess


def make(folder, name, expiry="expiration_days = 2"):
    """Returns the paths of a new self-signed certificate and its key."""
    certificate, key, template = (folder / f"{name}.{kind}" for kind in ("pem", "key", "cfg"))
    template.write_text(f"cn = {name}\nip_address = 127.0.0.1\n{expiry}\n"
                        "ca\ncert_signing_key\nsigning_key\ntls_www_server\n")
    for words in (["--generate-privkey", "--key-type", "ecdsa", "--outfile", key],
                  ["--generate-self-signed", "--load-privkey", key, "--template", template,
                   "--outfile", certificate]):
        subprocess.run(["certtool", *words], check=True, capture_output=True)
    return certificate, key
