package setting

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
)

// TLSFiles are the PEM files that a client's three TLS variables name.
type TLSFiles struct {
	Variable      string // theirs, without Prefix and without _CA, _CERT or _KEY
	CA, Cert, Key string
}

// Config reads the files anew, so that each connection sees rotated ones.
func (f TLSFiles) Config() (*tls.Config, error) {
	switch {
	case f.Cert == "" && f.Key != "":
		return nil, Invalid(f.Variable+"_CERT", fmt.Errorf("is required with %s%s_KEY", Prefix, f.Variable))
	case f.Key == "" && f.Cert != "":
		return nil, Invalid(f.Variable+"_KEY", fmt.Errorf("is required with %s%s_CERT; both may name one file", Prefix, f.Variable))
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.CA != "" {
		config.RootCAs = x509.NewCertPool()
		if err := f.AddAuthorities(config.RootCAs); err != nil {
			return nil, err
		}
	}
	if f.Cert != "" {
		certificate, err := f.clientCertificate()
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

// AddAuthorities adds the certificates of CA to a pool.
func (f TLSFiles) AddAuthorities(pool *x509.CertPool) error {
	authorities, err := readPEM(f.Variable+"_CA", f.CA)
	if err == nil && !pool.AppendCertsFromPEM(authorities) {
		return Invalid(f.Variable+"_CA", fmt.Errorf("%s holds no PEM certificate", f.CA))
	}
	return err
}

func (f TLSFiles) clientCertificate() (tls.Certificate, error) {
	chain, err := readPEM(f.Variable+"_CERT", f.Cert)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readPEM(f.Variable+"_KEY", f.Key)
	if err != nil {
		return tls.Certificate{}, err
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		err = Invalid(f.Variable+"_CERT", fmt.Errorf("must be a PEM certificate whose unencrypted key is in %s%s_KEY: %w", Prefix, f.Variable, err))
	}
	return certificate, err
}

// readPEM keeps a path that looks like PEM text out of its error: it may be a key.
func readPEM(variable, path string) ([]byte, error) {
	contents, err := os.ReadFile(path)
	if err == nil {
		return contents, nil
	}
	if strings.Contains(path, "-----") || len(path) > 200 {
		err = errors.New("takes the path of a PEM file, not its contents")
	}
	return nil, Invalid(variable, err)
}
