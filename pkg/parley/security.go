package parley

import (
	"context"
	"time"
)

// Certificate describes a certificate that an instance holds or trusts.
type Certificate struct {
	// Identity is who the holder is in this instance, and Subject the name in the certificate.
	Identity string `json:"identity"`
	Subject  string `json:"subject"`
	// Role is own, own_authority, pinned, authority, member, or peer for one that a trusted authority has signed.
	Role string `json:"role"`
	// Issuer is empty for a self-signed certificate.
	Issuer  string `json:"issuer,omitempty"`
	Address string `json:"address,omitempty"`
	// Status is active, pending, expiring (within 30 days), expired or revoked.
	Status      string    `json:"status"`
	ExpiresAt   time.Time `json:"expires_at"`
	Fingerprint string    `json:"fingerprint"`
	PEM         string    `json:"pem"`
}

// ExportRequest names an identity of the instance: a service's, or by default its own.
type ExportRequest struct {
	Identity string `json:"identity,omitempty"`
}

// CertificateRequest asks an instance for a request that an authority can sign.
type CertificateRequest struct {
	// Identity is a service's, or by default the instance's own.
	Identity string `json:"identity,omitempty"`
	// Name is what the certificate will call the holder. The default is the name under which the identity has joined, if
	// there is just one, and otherwise the identity.
	Name string `json:"name,omitempty"`
	// Address is where the holder takes frames. The default is the instance's address.
	Address string `json:"address,omitempty"`
}

// SignRequest asks a master to admit a member.
type SignRequest struct {
	// Request is a PKCS #10 request in PEM form.
	Request string `json:"request"`
	// Replace gives the name to the requester although another instance has it, or it was revoked.
	Replace bool `json:"replace,omitempty"`
}

// Admission is a master's answer to a SignRequest. It holds nothing secret.
// With Certificates alone it carries what another authority has signed.
type Admission struct {
	// Certificates is PEM text: the member's, the authority's and the master's.
	Certificates string `json:"certificates"`
	Master       string `json:"master,omitempty"`
	Address      string `json:"address,omitempty"`
	// Services maps those that are open to members to the identities that hold them.
	Services map[string]string `json:"services,omitempty"`
	Warnings []string          `json:"warnings,omitempty"`
	// Replace, which the member's admin sets, trusts this master's authority in place of an earlier one of the same name.
	// It also lets the member change its name, which strands its open dialogs with the master.
	Replace bool `json:"replace,omitempty"`
}

// RotateRequest makes new keys and certificates, or with Activate starts to use those that wait for peers to pin them.
type RotateRequest struct {
	Activate bool `json:"activate,omitempty"`
	// Days is the life of a self-signed certificate: 365 by default, at most 3,650.
	Days int `json:"days,omitempty"`
	// Authority also retires a master's authority, whose key may be lost or exposed. Every member must then join again.
	Authority bool `json:"authority,omitempty"`
}

// RevokeRequest shuts an identity out, whichever certificate it shows.
type RevokeRequest struct {
	Identity string `json:"identity"`
	Undo     bool   `json:"undo,omitempty"`
}

// LeaveRequest drops the trust, routes and bindings that joining a master has installed.
type LeaveRequest struct {
	Master string `json:"master"`
}

// Certificates lists the instance's own certificates, those it trusts, and its members'. Filter takes Limit and Page.
func (c *Client) Certificates(ctx context.Context, filter Filter) (Page[Certificate], error) {
	return get[Page[Certificate]](ctx, c, "/v1/certificates", filter)
}

// ExportCertificate returns the newest self-signed certificate, for a peer to pin.
func (c *Client) ExportCertificate(ctx context.Context, request ExportRequest) (Certificate, error) {
	return post[Certificate](ctx, c, "/v1/certificates/export", request)
}

// RequestCertificate is the first step of a join, on the member.
func (c *Client) RequestCertificate(ctx context.Context, request CertificateRequest) (SignRequest, error) {
	return post[SignRequest](ctx, c, "/v1/certificates/request", request)
}

// SignCertificate is the second step of a join, on the master, which records the member.
func (c *Client) SignCertificate(ctx context.Context, request SignRequest) (Admission, error) {
	return post[Admission](ctx, c, "/v1/certificates/sign", request)
}

// InstallCertificates is the last step of a join, on the member. It returns what it has installed.
func (c *Client) InstallCertificates(ctx context.Context, admission Admission) (Page[Certificate], error) {
	return post[Page[Certificate]](ctx, c, "/v1/certificates/install", admission)
}

// RotateCertificates returns the certificates of the newest keys. Earlier keys stay usable until their certificates expire.
func (c *Client) RotateCertificates(ctx context.Context, request RotateRequest) (Page[Certificate], error) {
	return post[Page[Certificate]](ctx, c, "/v1/certificates/rotate", request)
}

// RevokeCertificates takes effect within a minute, and returns the identity's known certificates.
func (c *Client) RevokeCertificates(ctx context.Context, request RevokeRequest) (Page[Certificate], error) {
	return post[Page[Certificate]](ctx, c, "/v1/certificates/revoke", request)
}

// Leave undoes a join on the member. It is refused while dialogs with the master are open.
func (c *Client) Leave(ctx context.Context, request LeaveRequest) (ApplyResult, error) {
	return post[ApplyResult](ctx, c, "/v1/leave", request)
}
