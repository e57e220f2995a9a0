package broker

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"tailrace/internal/setting"
)

func (s Settings) validateTLS() error {
	if !s.TLS && s.TLSCA+s.TLSCert+s.TLSKey != "" {
		return setting.Invalid("KAFKA_TLS", errors.New("must be true when a certificate or a key is named"))
	}
	if s.TLSCert == "" && s.TLSKey != "" {
		return setting.Invalid("KAFKA_TLS_CERT", errors.New("is required with TAILRACE_KAFKA_TLS_KEY"))
	}
	if s.TLSKey == "" && s.TLSCert != "" {
		return setting.Invalid("KAFKA_TLS_KEY", errors.New("is required with TAILRACE_KAFKA_TLS_CERT; both may name one file"))
	}
	_, err := s.tlsConfig("")
	return err
}

// tlsConfig reads the files anew, so that each connection sees rotated ones.
func (s Settings) tlsConfig(host string) (*tls.Config, error) {
	// Full-size records from the start: the peer is no browser that paints early.
	config := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12, DynamicRecordSizingDisabled: true}
	if s.TLSCA != "" {
		config.RootCAs = x509.NewCertPool()
		if err := s.addAuthorities(config.RootCAs); err != nil {
			return nil, err
		}
	}
	if s.TLSCert != "" {
		certificate, err := s.clientCertificate()
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

func (s Settings) addAuthorities(pool *x509.CertPool) error {
	authorities, err := readPEM("KAFKA_TLS_CA", s.TLSCA)
	if err == nil && !pool.AppendCertsFromPEM(authorities) {
		return setting.Invalid("KAFKA_TLS_CA", fmt.Errorf("%s holds no PEM certificate", s.TLSCA))
	}
	return err
}

func (s Settings) clientCertificate() (tls.Certificate, error) {
	chain, err := readPEM("KAFKA_TLS_CERT", s.TLSCert)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readPEM("KAFKA_TLS_KEY", s.TLSKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		err = setting.Invalid("KAFKA_TLS_CERT", fmt.Errorf("must be a PEM certificate whose unencrypted key is in TAILRACE_KAFKA_TLS_KEY: %w", err))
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
	return nil, setting.Invalid(variable, err)
}
