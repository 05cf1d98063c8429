//go:build linux

package lab

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// LargeImageTag is the only tag that Registries have, in any repository.
const LargeImageTag = "large"

// At first the large image's layer takes 17 minutes, at one chunk a second.
const (
	largeLayerSize = 64 << 20
	chunkSize      = 64 << 10
)

const manifestType = "application/vnd.oci.image.manifest.v1+json"

// Registries are two registries on the lab's loopback, which serve one large
// image slowly.
type Registries struct {
	// Hosts are their addresses, as the node reaches them.
	Hosts [2]string

	layer, config []byte
	hung, quick   atomic.Bool
	sent          atomic.Int64
}

// StartRegistries starts them, and lets the runtime reach them without TLS.
func (n *Node) StartRegistries(ctx context.Context) (*Registries, error) {
	// The layer is a new one each time, or the node would have it already.
	layer, config, err := n.sleeperImage(ctx, "ballast-"+rand.Text(), largeLayerSize)
	if err != nil {
		return nil, err
	}
	r := &Registries{layer: layer, config: config}
	routes := r.routes()
	var trust string
	for i := range r.Hosts {
		url, err := n.lab.Serve(ctx, routes)
		if err != nil {
			return nil, err
		}
		host := strings.Replace(url, "http://127.0.0.1", gatewayIP, 1)
		r.Hosts[i] = host
		trust += n.system.runtime.trustScript(host, host)
	}
	return r, n.Do(ctx, trust)
}

// Sent is how many bytes of the large layer have left.
func (r *Registries) Sent() int64 { return r.sent.Load() }

// Hang makes them send no more of the layer, with the connection left open.
// After the fix they send it at full speed.
func (r *Registries) Hang() Fix {
	r.hung.Store(true)
	return r.Hurry
}

// Hurry makes them send the layer at full speed.
func (r *Registries) Hurry(context.Context) error {
	r.quick.Store(true)
	r.hung.Store(false)
	return nil
}

func (r *Registries) routes() http.Handler {
	image := newServedImage(r.config, r.layer)
	routes := http.NewServeMux()
	routes.HandleFunc("/v2/{$}", func(http.ResponseWriter, *http.Request) {}) // CRI-O asks this first.
	routes.HandleFunc("/v2/{repository}/manifests/"+LargeImageTag, image.serveManifest)
	routes.HandleFunc("/v2/{repository}/manifests/"+digest(image.manifest), image.serveManifest)
	routes.HandleFunc("/v2/{repository}/blobs/"+digest(r.config), func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(r.config)
	})
	routes.HandleFunc("/v2/{repository}/blobs/"+digest(r.layer), r.serveLayer)
	return routes
}

func (r *Registries) serveLayer(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Content-Length", strconv.Itoa(len(r.layer)))
	for chunk := range slices.Chunk(r.layer, chunkSize) {
		if !r.quick.Load() {
			time.Sleep(time.Second)
		}
		for r.hung.Load() && request.Context().Err() == nil {
			time.Sleep(time.Second)
		}
		if _, err := w.Write(chunk); err != nil {
			return
		}
		r.sent.Add(int64(len(chunk)))
	}
}
