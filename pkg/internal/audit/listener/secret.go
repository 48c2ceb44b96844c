package listener

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/parleymq/parley/pkg/internal/files/secretfile"
	"github.com/parleymq/parley/pkg/internal/files/textfile"
)

const secretAdvice = "such as one from: (umask 077; openssl rand -base64 32 > FILE)"

// readKey takes the secrets that the sink takes.
func readKey(path string) ([]byte, error) {
	const shortest, longest = 24, 64
	text, err := secretfile.Read(path)
	if err == nil {
		text, err = textfile.Decode(text)
	}
	if err != nil {
		return nil, err
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(strings.TrimSpace(string(text)), "whsec_"))
	if err != nil || len(key) < shortest || len(key) > longest {
		return nil, fmt.Errorf("%s must hold %d to %d bytes in base64, with or without whsec_ ahead, %s", path, shortest, longest, secretAdvice)
	}
	return key, nil
}
