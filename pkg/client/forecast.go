package client

import (
	"context"
	"net/http"
)

// Forecast returns the ONNX file of the forecast that the model answers with now,
// which forecast.Read opens. Call Wait first for one that has learned all that was sent.
func (m *Model) Forecast(ctx context.Context) ([]byte, error) {
	var file []byte
	err := m.client.call(ctx, m.request(http.MethodGet, "forecast", ""), &file)
	return file, err
}
