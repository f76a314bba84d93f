"""SASRec (Kang and McAuley 2018) with a full softmax loss."""
