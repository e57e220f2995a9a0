package broker

import (
	"crypto/tls"
	"errors"

	"tailrace/internal/setting"
)

func (s Settings) tlsFiles() setting.TLSFiles {
	return setting.TLSFiles{Variable: "KAFKA_TLS", CA: s.TLSCA, Cert: s.TLSCert, Key: s.TLSKey}
}

func (s Settings) validateTLS() error {
	if !s.TLS && s.TLSCA+s.TLSCert+s.TLSKey != "" {
		return setting.Invalid("KAFKA_TLS", errors.New("must be true when a certificate or a key is named"))
	}
	_, err := s.tlsFiles().Config()
	return err
}

func (s Settings) tlsConfig(host string) (*tls.Config, error) {
	config, err := s.tlsFiles().Config()
	if err != nil {
		return nil, err
	}
	config.ServerName = host
	config.DynamicRecordSizingDisabled = true // the peer is no browser that paints early
	return config, nil
}
