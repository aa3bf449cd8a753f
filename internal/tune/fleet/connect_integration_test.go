//go:build integration

package fleet

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/natstest"
)

func writeFile(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// selfSigned returns the files of a certificate that serves as CA, server and client.
func selfSigned(t *testing.T) (cert, key string) {
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	certDER := testutil.Must(x509.CreateCertificate(nil, template, template, private.Public(), private))
	return writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testutil.Must(x509.MarshalPKCS8PrivateKey(private))}))
}

func TestConnect(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t)
	user, stranger := testutil.Must(nkeys.CreateUser()), testutil.Must(nkeys.CreateUser())
	var (
		password = `authorization { user: u, password: "right/secret" }`
		token    = `authorization { token: right-secret }`
		nkey     = fmt.Sprintf(`authorization { users: [{nkey: %s}] }`, testutil.Must(user.PublicKey()))
		tls      = fmt.Sprintf(`tls { cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true, timeout: 10 }`, cert, key)
		denied   = `authorization { users: [{user: u, password: secret, permissions: {publish: {deny: ">"}}}] }`
	)
	for _, tt := range []struct {
		name, config string
		server       Server // its URL is what comes before the address
		want         string
	}{
		{"password in the URL", password, Server{URL: "nats://u:right%2Fsecret@"}, ""},
		{"password apart", password, Server{URL: "nats://", User: "u", Password: "right/secret"}, ""},
		{"wrong password", password, Server{URL: "nats://u:wrong-secret@"}, "Authorization Violation"},
		{"no password", password, Server{URL: "nats://"}, "Authorization Violation"},
		{"token", token, Server{URL: "nats://", Token: "right-secret"}, ""},
		{"wrong token", token, Server{URL: "nats://wrong-secret@"}, "Authorization Violation"},
		{"nkey", nkey, Server{URL: "nats://", NKey: writeFile(t, testutil.Must(user.Seed()))}, ""},
		{"wrong nkey", nkey, Server{URL: "nats://", NKey: writeFile(t, testutil.Must(stranger.Seed()))}, "Authorization Violation"},
		{"missing credentials file", "", Server{URL: "nats://", Creds: filepath.Join(t.TempDir(), "absent")}, "absent"},
		{"mutual TLS", tls, Server{URL: "tls://", CA: cert, Cert: cert, Key: key}, ""},
		{"unknown authority", tls, Server{URL: "tls://", Cert: cert, Key: key}, "certificate"},
		{"TLS to a plain server", "", Server{URL: "tls://"}, "secure connection not available"},
		{"no permission", denied, Server{URL: "nats://u:secret@"}, "Permissions Violation"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			h := newHarness(t, 3, tt.config)
			h.access = tt.server
			h.access.URL += h.server.Address()
			if tt.want != "" {
				wantRefusal(t, h.access, tt.want)
				return
			}
			h.startAgent("only", zen, 1, nil)
			h.finish(h.startCoordinator(), 1)
		})
	}
}

func TestConnectToUselessServer(t *testing.T) {
	t.Parallel()
	server := testutil.Must(natstest.Start(t.TempDir(), ""))
	defer server.Kill()
	access := Server{URL: "nats://u:secret@" + server.Address()}
	wantRefusal(t, access, "nats-server -js")
	server.Kill()
	wantRefusal(t, access, "no NATS server is listening")

	mute := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer mute.Close()
	wantRefusal(t, Server{URL: "nats://" + mute.Addr().String()}, "timeout")
}

func wantRefusal(t *testing.T, server Server, cause string) {
	t.Helper()
	_, err := Connect(t.Context(), server, func(string) {})
	if text := fmt.Sprint(err); !strings.Contains(text, cause) || !strings.Contains(text, "://127.0.0.1:") || strings.Contains(text, "secret") {
		t.Errorf("error %q, want the address and %q, and no secret", text, cause)
	}
}
