// Names a request in the page's address, so that it has a link of its own.

// Clients may repeat an id, so `time`, a moment of the request's life, says which is meant.
const requestHref = ({ id, time }) => `#${new URLSearchParams({ request: id, at: time })}`;
const requestLink = (request, ...words) => html("a", { href: requestHref(request), title: request.id }, ...words);
const referenceTo = (record) => ({ id: record.id, time: record.arrival_time });

function addressedRequest() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return fields.get("request") ? { id: fields.get("request"), time: fields.get("at") } : null;
}
