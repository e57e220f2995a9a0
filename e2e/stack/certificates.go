package stack

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"path/filepath"
	"time"
)

// Authority is a private certificate authority that keeps PEM files in a directory.
type Authority struct {
	File string // its own certificate

	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// Identity names the PEM files of one certificate.
type Identity struct{ CertFile, KeyFile, BothFile string }

// NewAuthority creates an authority in dir.
func NewAuthority(dir string) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	a := &Authority{File: filepath.Join(dir, "authority.pem"), certificate: certificateFor("Tailrace tests"), key: key}
	a.certificate.IsCA = true
	a.certificate.KeyUsage = x509.KeyUsageCertSign
	signed, err := a.sign(a.certificate, key)
	if err != nil {
		return nil, err
	}
	return a, writeFile(a.File, signed)
}

// Issue makes a certificate that is good for a client and for a loopback server.
func (a *Authority) Issue(name string) (Identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Identity{}, err
	}
	certificate := certificateFor(name)
	certificate.KeyUsage = x509.KeyUsageDigitalSignature
	certificate.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	certificate.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
	certificate.DNSNames = []string{"localhost"}
	signed, err := a.sign(certificate, key)
	if err != nil {
		return Identity{}, err
	}
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Identity{}, err
	}
	private, base := pemOf("PRIVATE KEY", keyBytes), filepath.Join(filepath.Dir(a.File), name)
	id := Identity{CertFile: base + ".crt", KeyFile: base + ".key", BothFile: base + ".pem"}
	return id, errors.Join(writeFile(id.CertFile, signed), writeFile(id.KeyFile, private), writeFile(id.BothFile, private+signed))
}

func (a *Authority) sign(certificate *x509.Certificate, key *ecdsa.PrivateKey) (string, error) {
	signed, err := x509.CreateCertificate(rand.Reader, certificate, a.certificate, key.Public(), a.key)
	return pemOf("CERTIFICATE", signed), err
}

func certificateFor(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(0, 1, 0),
		BasicConstraintsValid: true,
	}
}

func pemOf(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
