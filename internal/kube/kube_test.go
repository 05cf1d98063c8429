package kube

import (
	"crypto/tls"
	"errors"
	"net/url"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestAnAnswerIsNotAnAbsentServer(t *testing.T) {
	for err, want := range map[error]bool{
		&url.Error{Err: errors.New("connection refused")}:                       true,
		apierrors.NewServiceUnavailable("no backend"):                           true,
		apierrors.NewUnauthorized("expired"):                                    false,
		apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")):    false,
		apierrors.NewTooManyRequests("later", 1):                                false,
		&url.Error{Err: &tls.CertificateVerificationError{Err: errors.New("")}}: false,
	} {
		if got := Unreachable(Explain(err, "act")); got != want {
			t.Errorf("%v: got %v", err, got)
		}
	}
}
